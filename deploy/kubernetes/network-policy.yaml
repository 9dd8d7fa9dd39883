# A server never connects to anything, not even DNS: scripts' requests are made by their clients.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandcell
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: sandcell
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              sandcell-client: "true"
      ports:
        - port: http
