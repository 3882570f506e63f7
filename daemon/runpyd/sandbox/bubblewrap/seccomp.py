"""A seccomp filter that refuses the system calls by which sandboxes are usually escaped."""

import errno
import struct

# Name: (number on x86_64, number on aarch64).
_REFUSED = {
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "unshare": (272, 97),
    "setns": (308, 268),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "open_tree_attr": (467, 467),
    "name_to_handle_at": (303, 264),
    "open_by_handle_at": (304, 265),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "kcmp": (312, 272),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "fanotify_init": (300, 262),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "delete_module": (176, 106),
    "kexec_load": (246, 104),
    "kexec_file_load": (320, 294),
    "reboot": (169, 142),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "syslog": (103, 116),
    "acct": (163, 89),
    "quotactl": (179, 60),
    "personality": (135, 92),
}
_CLONE, _CLONE3, _SOCKET = (56, 220), (435, 435), (41, 198)
# Machine: (column in the tables above, AUDIT_ARCH value).
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_NAMESPACE_FLAGS = 0x7E020000
_X32_CALLS = 0x40000000
# Unix, IPv4, IPv6 and netlink. Others, such as vsock, reach past a network namespace.
_SOCKET_FAMILIES = (1, 2, 10, 16)

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _KILL, _FAIL_WITH = 0x7FFF0000, 0x80000000, 0x00050000


def build_filter(machine: str) -> bytes | None:
    """The classic BPF program, or None for a processor whose call numbers are not known here."""
    if machine not in _MACHINES:
        return None
    column, architecture = _MACHINES[machine]
    allow, refuse = _op(_RETURN, _ALLOW), _op(_RETURN, _FAIL_WITH | errno.EPERM)
    program = [_op(_LOAD, _ARCHITECTURE), _op(_IF_EQUAL, architecture, 1, 0), _op(_RETURN, _KILL)]
    program += [_op(_LOAD, _NUMBER), _op(_IF_AT_LEAST, _X32_CALLS, 0, 1), refuse]
    for numbers in _REFUSED.values():
        program += _when(numbers[column], [refuse])
    # clone3 hides its flags in a struct. ENOSYS makes the C library fall back on clone.
    program += _when(_CLONE3[column], [_op(_RETURN, _FAIL_WITH | errno.ENOSYS)])
    argument = _op(_LOAD, _FIRST_ARGUMENT)
    program += _when(_CLONE[column], [argument, _op(_IF_ANY_BIT, _NAMESPACE_FLAGS, 0, 1), refuse, allow])
    families = [step for family in _SOCKET_FAMILIES for step in _when(family, [allow])]
    program += _when(_SOCKET[column], [argument, *families, refuse])
    return b"".join([*program, allow])


def _when(value: int, steps: list[bytes]) -> list[bytes]:
    return [_op(_IF_EQUAL, value, 0, len(steps)), *steps]


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)
