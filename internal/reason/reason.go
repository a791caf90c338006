// Package reason has the API's condition reasons as plain strings.
//
// The API packages link a Kubernetes client, because crossplane-runtime's
// interfaces do. Code that only decides, such as the token plan, imports this
// package instead. To add a reason, declare it in apis/ and run `make generate`.
package reason

// Creating is Crossplane's own reason for a resource that is not ready yet.
const Creating = "Creating"
