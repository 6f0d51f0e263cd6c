# Each type of webhook, as the keys that emas.yaml can replace. No preset has
# met a real delivery; docs/offboarding.md says which parts are least sure.
webhooks:
  - type: standard
    payload:
      batch: data
      event: type
      time: timestamp
      email: data.email
      employee_number: data.employee_number
      hr_id: data.hr_id
      effective_at: data.effective_at
      leaves: [{field: type, is: [employee.terminated]}]
      returns: [{field: type, is: [employee.rehired, employee.termination_cancelled]}]

  - type: bamboohr
    signature:
      header: X-BambooHR-Signature
      signed: "{body}{timestamp}"
      timestamp_header: X-BambooHR-Timestamp
      tolerance: 2h # its retries take 75 minutes, and may not be signed anew
    payload:
      batch: employees
      event: employees.action
      hr_id: employees.id
      email: employees.fields.Work Email
      employee_number: "employees.fields.Employee #"
      leaves:
        - {field: employees.fields.Status, is: [Inactive]}
        - {field: employees.fields.Employment Status, is: [Terminated]}

  - type: deel
    signature: {header: X-Deel-Signature, signed: "POST{body}"}
    payload:
      batch: data.resource
      event: data.meta.event_type
      time: timestamp
      hr_id: data.resource.contract_id
      email: data.resource.worker_email
      effective_at: data.resource.completion_date
      leaves: [{field: data.meta.event_type, is: [contract.terminated]}]

  - type: gusto
    signature: {header: X-Gusto-Signature}
    payload:
      id: uuid
      event: event_type
      time: timestamp
      hr_id: entity_uuid
      # Not employee.terminated, which may come weeks early and has no date.
      leaves: [{field: event_type, is: [employee.termination_effective]}]
      returns: [{field: event_type, is: [employee.termination_cancelled]}]

  - type: hibob
    signature: {header: Bob-Signature, hash: sha512, encoding: base64}
    payload:
      event: type
      time: triggeredAt
      hr_id: data.employeeId
      # Not employee.inactivated, which also fires for parental and other leave.
      leaves: [{field: type, is: [employee.left, employee.access.revoked.immediately]}]
      pings: ["Ping test", '{"text":"Ping test"}']

  - type: merge
    signature: {header: X-Merge-Webhook-Signature, encoding: base64url}
    payload:
      event: hook.event
      time: data.modified_at
      hr_id: data.remote_id
      email: data.work_email
      employee_number: data.employee_number
      effective_at: data.termination_date
      leaves: [{field: data.employment_status, is: [INACTIVE]}]

  - type: personio
    signature:
      header: X-Personio-Webhook-Signature
      signed: "{timestamp}.{body}"
      timestamp_header: X-Personio-Webhook-Timestamp
    payload:
      event: event_name
      time: occurred_at
      hr_id: payload.person.id
      leaves: [{field: event_name, is: [employment.terminated]}]
