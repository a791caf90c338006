// Pins the apidiff that `make check-compatibility` runs.
module sandbox/apidiff

go 1.26.8

tool golang.org/x/exp/cmd/apidiff

require (
	golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5 // indirect
	golang.org/x/mod v0.43.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/tools v0.53.0 // indirect
)
