from runpyd.errors import RunpydError


class UpstreamError(RunpydError):
    """A server could not be reached, or refused. The call did not take effect."""


class OutcomeUnknownError(UpstreamError):
    """The call was sent and no answer came: it may have run, so it is never sent again."""
