"""How clients reach the daemon: MCP over HTTP and the Unix socket, and administration over the socket."""
