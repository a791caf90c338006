# The address at which jobs reach the service. Every audience starts with it.
url: https://coder-exchange.coder-exchange.svc

# The service serves TLS, with the certificate in the Secret coder-exchange-tls.
# Set this if an Ingress does that instead.
plainHTTP: false

# A TokenExchange can trust only these issuers, and the service calls no others.
issuers:
- url: https://token.actions.githubusercontent.com
- url: https://gitlab.com
