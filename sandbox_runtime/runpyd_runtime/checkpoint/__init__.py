"""Saves a session's names and files, and brings them back in a new sandbox. No cell is ever run again.

A checkpoint is a set of chunks, each named by its digest. The root chunks hold a JSON manifest:

    format      FORMAT
    sources     {cell file name: text}, for the statements and functions below
    statements  [{name, statements: [[file, line, column]], inputs: {name: literal}}]: imports and classes
    containers  {name: "dict", "list" or "set"}
    groups      [{names, chunks, functions}]: one pickled list per set of names that share objects
    unsaved     {name or path: reason}
    files       [{path, mode, mtime, unsettled, and one of chunks, link, folder}]
    process     {cwd, environ, path}

Released checkpoints must keep loading: add to this format, and change nothing in it.
"""

FORMAT = 1
