# The company that the guides' commands are run at.
servers:
  - name: tickets
    resource: ${tickets}
    scopes:
      - {name: "tickets:read", description: Read tickets, baseline: true, tools: [search_tickets]}
      - {name: "tickets:write", description: Create and edit tickets, implies: ["tickets:read"], tools: [create_ticket]}
clients:
  - preset: claude-code
  - {name: agent, client_id: "${agent}"}
  - {name: cli, client_id: cli, redirect_uris: ["http://localhost/callback"]}
  - {name: nightly, client_id: nightly, grant_types: [client_credentials]}
roles:
  - name: support
    members: [{idp: corp, groups: [support-team]}, {clients: [nightly]}]
    access: [{server: tickets, scopes: ["tickets:write"], clients: [claude-code, agent, cli, nightly]}]
  - name: engineering
    members: [{idp: corp, groups: [engineering]}]
    access: [{server: tickets, scopes: ["tickets:read"], clients: [claude-code]}]
