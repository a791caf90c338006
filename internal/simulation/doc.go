// Package simulation has only tests. They run the real controllers, plan and
// function against a simulated API server, databases and Crossplane, on a
// simulated clock, so that a history of hours takes milliseconds.
//
// A controller runs only when a watch, a timer or a back-off of its own asks for
// it. So a missing watch or timer shows up as a failure.
package simulation
