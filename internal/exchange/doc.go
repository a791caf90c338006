// Package exchange is the service that trades an identity token for a Coder token, as in RFC 8693.
// It is the only part of the project that faces a network. A request passes through, in order:
//
//   - handler.go, request.go: HTTP, and the form
//   - identity.go, keys.go: the signature and the times, with the keys of the issuers that the administrator lists
//   - trade.go, permits.go, spent.go, queue.go: the TokenExchange's trust, and the mint
//
// refusal.go has the errors that a caller can get, and metrics.go what is counted. The service only ever
// inserts tokens. The provider's collector revokes them, and package permit has what the provider tells the service.
package exchange
