// Package function is the composition function of a ControlPlane. It decides which
// OperatorToken is active, and nothing else. The provider mints, renews, publishes
// and revokes, so none of those waits for Crossplane.
//
// The function does no I/O. observe.go reads the request, move.go decides what
// happens to each database, compose.go turns that into resources, status.go reports,
// and respond.go writes the response. names.go gives each resource its key and its
// name, and takeover.go hands over a Secret that the first release had Crossplane compose.
//
// The function never returns a fatal result, which would leave the ControlPlane looking ready.
// When it cannot decide, it keeps all that exists.
//
// # What the function and the provider tell each other
//
// The function tells the provider:
//
//   - OperatorToken forProvider.deploymentID: mint in this Coder deployment only.
//   - OperatorToken annotation coder.crossplane.io/retire: mint no more, and revoke
//     the last token when its overlap has passed and nothing holds it.
//   - TokenPublication tokenRef: publish this OperatorToken as soon as it is ready.
//   - Deleting an OperatorToken: revoke everything now.
//
// The provider tells the function:
//
//   - The config's Ready condition and deploymentID: where the database's Secret leads.
//   - The config's moveID: whether it has led elsewhere in between.
//   - The config's and the OperatorToken's observedConnection: if they are equal, the
//     OperatorToken's conditions are about the connection that the config verified.
//   - The TokenPublication's status: which token is in which Secret.
//   - The TokenPublication's Ready condition: its observedGeneration says that the provider
//     has acted on tokenRef, and its reason why the Secret cannot be written.
//   - An OperatorToken with the reason Retiring, and with neither an external name nor
//     an atProvider.id: nobody has its tokens any more, so it can be deleted.
//   - The reason RevocationPending, on an OperatorToken or on the config: revokeAt is not confirmed yet.
//   - A TokenConsumer's Ready condition: whether it has taken its holds.
//   - The OperatorToken's times, holds and Healthy condition, which are only repeated.
package function
