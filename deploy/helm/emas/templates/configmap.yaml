apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "emas.labels" . | nindent 4 }}
data:
  emas.yaml: |
    {{- include "emas.config" . | nindent 4 }}
