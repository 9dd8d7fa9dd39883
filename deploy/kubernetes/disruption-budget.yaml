apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sandcell
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sandcell
