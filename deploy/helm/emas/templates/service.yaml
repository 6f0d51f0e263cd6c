apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "emas.labels" . | nindent 4 }}
spec:
  selector: {{- include "emas.labels" . | nindent 4 }}
  ports:
    - {name: public, port: 8443, targetPort: public}
---
# Keep this one off the public network.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-admin
  labels: {{- include "emas.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "emas.labels" . | nindent 4 }}
  ports:
    - {name: admin, port: 8444, targetPort: admin}
