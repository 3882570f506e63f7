"""What sessions work with. The sandbox, upstream and store packages meet only here."""

from dataclasses import dataclass

from runpyd.policy import Policies
from runpyd.redaction import Redactor
from runpyd.sandbox.packages.manager import Packages
from runpyd.sandbox.pool import Pool
from runpyd.sessions.approvals import Approvals
from runpyd.sessions.fairness import Fairness
from runpyd.settings import Settings
from runpyd.store.journal import Journal
from runpyd.store.memory import MemoryStore
from runpyd.store.sessions import SessionStore
from runpyd.store.skills import SkillStore
from runpyd.toolbox.server import Toolbox
from runpyd.upstream.catalog import Catalog
from runpyd.upstream.config import Discovery
from runpyd.upstream.manager import Upstreams


@dataclass(frozen=True)
class Services:
    settings: Settings
    pool: Pool
    packages: Packages
    discovery: Discovery
    upstreams: Upstreams
    catalog: Catalog
    memory: MemoryStore
    skills: SkillStore
    session_store: SessionStore
    journal: Journal
    policies: Policies
    approvals: Approvals
    redactor: Redactor
    toolbox: Toolbox
    fairness: Fairness
