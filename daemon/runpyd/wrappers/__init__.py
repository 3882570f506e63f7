"""Typed wrappers: a package per server and a module per tool. Generated code imports only `client`."""
