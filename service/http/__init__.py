"""HTTP handling below the routes: the protocol, limits, access control and error responses."""
