# Forward-auth for Traefik 3.3 or later, as a file provider's configuration.
http:
  routers:
    tickets-metadata:
      rule: PathPrefix(`/.well-known/oauth-protected-resource`)
      service: emas
    tickets:
      rule: Path(`/tickets`)
      middlewares: [emas-tickets, drop-token, mcp-path]
      service: tickets

  middlewares:
    emas-tickets:
      forwardAuth:
        address: http://127.0.0.1:8080/forward-auth/tickets
        forwardBody: true
        maxBodySize: 16777216
        # A caller must not be able to choose X-Forwarded-Method.
        trustForwardHeader: false
        authResponseHeaders: [Emas-Subject, Emas-Email, Emas-Name, Emas-Client-Id, Emas-Scopes, Emas-Roles]
    # The caller's token stops here. The server's own credential may go in its place.
    drop-token:
      headers:
        customRequestHeaders:
          Authorization: ""
          DPoP: ""
    mcp-path:
      replacePath:
        path: /mcp

  services:
    emas:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:8080"}]
    tickets:
      loadBalancer:
        passHostHeader: false
        servers: [{url: "http://127.0.0.1:3001"}]
