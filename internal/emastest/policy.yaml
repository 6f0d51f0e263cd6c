servers:
  - name: tickets
    resource: ${tickets}
    scopes:
      - {name: "tickets:read", description: Read tickets, baseline: true, tools: [search_tickets]}
      - {name: "tickets:write", description: Create and edit tickets, implies: ["tickets:read"], tools: [create_ticket]}
      - {name: "tickets:admin", description: Delete tickets, tools: [delete_ticket]}
  - name: wiki
    resource: ${wiki}
    scopes:
      - {name: "wiki:read", description: Search the wiki, baseline: true, tools: [search_wiki]}
clients:
  - {name: agent, client_id: "${agent}"}
  - {name: cli, client_id: cli, redirect_uris: ["http://localhost/callback", "http://127.0.0.1/callback"]}
  - {name: nightly, client_id: nightly, grant_types: [client_credentials]}
roles:
  - name: support
    members: [{idp: corp, groups: [support-team]}]
    access: [{server: tickets, scopes: ["tickets:write"], clients: ["*"]}]
  - name: staff
    members: [{idp: corp, everyone: true}]
    access: [{server: wiki, scopes: ["wiki:read"], clients: ["*"]}]
  - name: reporting
    members: [{clients: [nightly]}]
    access: [{server: tickets, scopes: ["tickets:read"], clients: [nightly]}]
