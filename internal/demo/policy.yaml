servers:
  - name: tickets
    title: Tickets
    resource: ${tickets}
    scopes:
      - {name: "tickets:read", description: Search and read tickets, baseline: true, tools: [search_tickets]}
      - {name: "tickets:write", description: Create and edit tickets, implies: ["tickets:read"], tools: [create_ticket]}
  - name: wiki
    title: Wiki
    resource: ${wiki}
    scopes:
      - {name: "wiki:read", description: Search the wiki, baseline: true, tools: [search_wiki]}
  - name: payroll
    title: Payroll
    resource: ${payroll}
    contact: finance-systems@acme.example
    scopes:
      - {name: "payroll:read", description: See what people are paid, baseline: true, tools: [list_salaries]}
clients:
  - {name: sample-agent, client_id: "${agent}"}
  - {name: managed-agent, client_id: managed-agent, grant_types: [id_jag]}
  - preset: claude-code
  - preset: vscode
  - preset: inspector
roles:
  - name: support
    members: [{idp: corp, groups: [support-team]}]
    access: [{server: tickets, scopes: ["tickets:write"], clients: ["*"]}]
  - name: staff
    members: [{idp: corp, everyone: true}]
    access: [{server: wiki, scopes: ["wiki:read"], clients: ["*"]}]
  - name: finance
    members: [{idp: corp, groups: [finance-team]}]
    access: [{server: payroll, scopes: ["payroll:read"], clients: ["*"]}]
  - name: admins
    members: [{idp: corp, groups: [emas-admins]}]
    access: [{server: emas, scopes: [owner], clients: [emas-cli, emas-console]}]
