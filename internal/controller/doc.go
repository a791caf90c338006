// Package controller has one folder for the controller of each kind, and the collector that they share.
//
// # What is read from a status
//
// No OperatorToken mints or revokes because of its own status. But status is how the parts tell
// each other what has happened. This is who reads one, and what happens if it is lost:
//
//   - The function reads the status of the config, the OperatorTokens, the TokenPublication and the
//     ControlPlane. A move waits until the provider has written them again.
//   - The first mint without a deploymentID, and a new url, read the config's verdict on verifyURL.
//     The mint waits, and the Secret keeps its URL.
//   - A config that asks url during a move reads its own last deployment ID, and those of its
//     OperatorTokens. A ControlPlane's move is still held, since its OperatorTokens have the ID in their specs.
//   - A deletion whose revocation record is lost reads the token IDs in its own status. Without
//     them, it cannot wait for a database that is down.
//   - A TokenPublication reads its OperatorToken's conditions and token IDs, and which OperatorToken it
//     followed last. If its Secret is lost too during a switch, it waits for the new token.
//   - A TokenConsumer reads its own last finished rollout, and when each token was replaced. It
//     checks the pods again, and holds tokens for longer.
//   - A TokenExchange reads its config's deployment ID and url, and waits for them.
//   - A ControlPlane's Healthy is made from its own conditions and those of its resources. A problem
//     shows again when that status has been rewritten.
//   - The metrics of a paused resource that has no record come from its status. There is then
//     no expiry alert for it after a restart.
//   - An offboarding, and the deletion of a ClusterProviderConfig, read each ClusterProviderConfig's
//     deployment ID. Until that is back, the config's grants count for every Coder deployment.
//
// # Known gaps
//
// docs/promises.md has the limits that a user can act on. These are too narrow for that:
//
//   - If admission is slow in three namespaces on one database at the same time, the other
//     namespaces on that database wait for their turns.
//   - Crossplane can put back a ControlPlane's earlier conditions, until they are written again.
//   - If a TokenPublication's write of a token is on its way at the instant when that token is replaced,
//     and the provider then stops, the time that it is down can count towards the overlap. Holds still apply.
//   - A new TokenConsumer cannot hold a token whose own Secret was deleted.
//   - A TokenConsumer that is paused throughout a move and the move back does not hold the token
//     that was published in between.
package controller
