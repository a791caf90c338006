package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
)

const (
	databaseA        = "coder_a"
	databaseB        = "coder_b"
	templateDatabase = "coder_template"

	postgresCA     keyPair = "postgres-ca"
	postgresServer keyPair = "postgres/server"
	postgresDir            = stateDir + "/postgres"

	// The user that bin/unprivileged becomes.
	nobody = 65534

	accessRules = `hostssl   all         certuser all cert
hostnossl all         certuser all reject
host      all         all      all scram-sha-256
`
)

var postgresPassword = rand.Text()

func postgresURL(database string) string {
	return "postgres://postgres:" + postgresPassword + "@127.0.0.1:" + postgresPort + "/" + database + "?sslmode=disable"
}

func (s *sandbox) startPostgres(ctx context.Context) error {
	if err := writePostgresFiles(); err != nil {
		return fmt.Errorf("cannot write the files of PostgreSQL: %w", err)
	}
	if err := s.run(ctx, process{log: "postgres", args: []string{
		"unprivileged", "initdb", "--pgdata", postgresDir + "/data", "--username=postgres", "--pwfile", postgresDir + "/password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync", "--no-instructions",
		"--set=max_connections=600", "--set=shared_preload_libraries=pg_stat_statements",
		"--set=unix_socket_directories=", "--set=timezone=UTC",
	}}); err != nil {
		return err
	}
	if err := s.start(ctx, process{log: "postgres", args: []string{
		"unprivileged", "postgres", "-D", postgresDir + "/data", "--port=" + postgresPort, "--listen_addresses=127.0.0.1,::1",
		"--hba_file=" + postgresDir + "/hba.conf", "--ssl=on", "--ssl_ca_file=" + postgresCA.cert(),
		"--ssl_cert_file=" + postgresServer.cert(), "--ssl_key_file=" + postgresServer.key(),
	}}); err != nil {
		return err
	}
	if err := await(ctx, "PostgreSQL", func(ctx context.Context) error { return s.sql(ctx, "SELECT") }); err != nil {
		return err
	}
	return s.sql(ctx, "CREATE EXTENSION pg_stat_statements",
		"CREATE DATABASE "+databaseA, "CREATE DATABASE "+databaseB, "CREATE DATABASE "+templateDatabase)
}

func writePostgresFiles() error {
	if err := os.Mkdir(postgresDir, 0o755); err != nil {
		return err
	}
	if err := errors.Join(
		writeCertificates(postgresCA, postgresServer),
		os.WriteFile(postgresDir+"/password", []byte(postgresPassword), 0o644),
		os.WriteFile(postgresDir+"/hba.conf", []byte(accessRules), 0o644),
	); err != nil || rootless() {
		return err
	}
	return errors.Join(os.Chown(postgresDir, nobody, nobody), os.Chown(postgresServer.key(), nobody, nobody))
}

// fillTemplate copies database A by a dump, which unlike CREATE DATABASE works while Coder is connected.
func (s *sandbox) fillTemplate(ctx context.Context) error {
	const dump = stateDir + "/coder.dump"
	for _, args := range [][]string{
		{"pg_dump", "--format=custom", "--file", dump, postgresURL(databaseA)},
		{"pg_restore", "--single-transaction", "--dbname", postgresURL(templateDatabase), dump},
	} {
		if err := s.run(ctx, process{log: "postgres", args: args}); err != nil {
			return err
		}
	}
	// One stray connection would make every copy of it fail.
	return s.sql(ctx, "ALTER DATABASE "+templateDatabase+" ALLOW_CONNECTIONS false")
}

func (s *sandbox) sql(ctx context.Context, statements ...string) error {
	args := []string{"psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", postgresURL("postgres")}
	for _, statement := range statements {
		args = append(args, "--command", statement)
	}
	return s.run(ctx, process{log: "postgres", args: args})
}

// rootless reports whether root inside the sandbox is an ordinary user outside it, and the only one.
func rootless() bool {
	return os.Getenv("SANDBOX_ROOTLESS") == "true"
}
