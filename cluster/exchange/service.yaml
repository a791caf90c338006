# Both ports lead to the same listener, which serves either TLS or plain HTTP.
apiVersion: v1
kind: Service
metadata:
  name: coder-exchange
  namespace: coder-exchange
spec:
  selector:
    app.kubernetes.io/name: coder-exchange
  ports:
  - name: https
    port: 443
    targetPort: token
  - name: http
    port: 80
    targetPort: token
