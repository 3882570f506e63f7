"""Tries the walls from inside. `runpyd doctor` runs this text as a cell, and then calls `report`."""

import json
import os
import signal
import subprocess
import sys

# Larger limits are not tried: reaching them would strain the machine.
_MOST_MIB, _MOST_PROCESSES = 2048, 1024


def report(memory_mib: int, pids: int) -> None:
    with open("/proc/self/status") as file:
        status = {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
    with open("/proc/net/route") as file:
        routes = file.readlines()[1:]
    held = {
        "memory": _memory_holds(memory_mib) if memory_mib <= _MOST_MIB else None,
        "pids": _pids_hold(pids) if pids <= _MOST_PROCESSES else None,
        "network": not routes,
        "filesystem": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "privileges": not int(status["CapEff"], 16) and status["NoNewPrivs"] == "1",
    }
    print(json.dumps(held))


def _memory_holds(mib: int) -> bool:
    hog = f"hoard = [b'x' * 2**20 for _ in range({mib + 16})]"
    return subprocess.run([sys.executable, "-c", hog], stderr=subprocess.DEVNULL).returncode != 0


def _pids_hold(limit: int) -> bool:
    children: list[int] = []
    try:
        while len(children) <= limit:
            if not (pid := os.fork()):
                signal.pause()
                os._exit(0)
            children.append(pid)
    except OSError:
        return True
    finally:
        for pid in children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
    return False
