# An example, for settings.yaml with url: https://exchange.example.org and plainHTTP: true.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: coder-exchange
  namespace: coder-exchange
spec:
  tls:
  - hosts: [exchange.example.org]
    secretName: coder-exchange-tls
  rules:
  - host: exchange.example.org
    http:
      paths:
      - path: /token
        pathType: Exact
        backend:
          service:
            name: coder-exchange
            port:
              name: http
