package sql

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

var (
	// newestSchema is the last migration of the schema that the tests are running on.
	newestSchema int
	schemaName   string
)

// These tests choose their own schemas, so a second run would only repeat the first.
var runOnce = []string{
	"TestDatabaseThatIsNotReady", "TestCoderUpgradesFromTheOldestSchemaWhileWeWork", "TestUseDoesNotExtendAToken",
	"TestRolesFollowTheSchema", "TestTokensRenewAfterEachUpgradeOfCoder",
}

// TestMain runs the tests twice: on the schema that the sandbox's Coder migrated, and on the
// newest migrations, for which there is no server.
func TestMain(m *testing.M) {
	run := func(name string, version int) int {
		newestSchema, schemaName = version, fmt.Sprintf("%s, migration %d", name, version)
		return m.Run()
	}
	code := run("the sandbox's Coder", harness.SchemaOfCoder())

	leftOut := flag.Lookup("test.skip").Value
	if err := leftOut.Set(strings.TrimSuffix("^("+strings.Join(runOnce, "|")+")$|"+leftOut.String(), "|")); err != nil {
		panic(err)
	}
	undo := harness.UseSchema(harness.LastMigration())
	code = max(code, run("the newest migrations", harness.LastMigration()))
	undo()
	os.Exit(code)
}
