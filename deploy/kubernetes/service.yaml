apiVersion: v1
kind: Service
metadata:
  name: sandcell
spec:
  selector:
    app.kubernetes.io/name: sandcell
  ports:
    - name: http
      port: 8700
      targetPort: http
