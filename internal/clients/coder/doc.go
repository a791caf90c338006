// Package coderdb reads and writes tokens in Coder's PostgreSQL database. All of
// the provider's SQL is here. Every error that it returns is a *problem.Problem.
package coderdb
