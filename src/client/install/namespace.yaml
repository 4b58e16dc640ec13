---
apiVersion: v1
kind: Namespace
metadata:
  name: "${NAMESPACE}"
  labels:
    app.kubernetes.io/name: driftgate
    pod-security.kubernetes.io/enforce: restricted
