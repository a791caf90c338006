// Package runbook follows the pages in docs/runbooks as a reader does, by pasting their
// shell blocks into a terminal.
package runbook

import (
	"regexp"
	"slices"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// Folder has the runbooks.
const Folder = "docs/runbooks/"

// A Block is one shell block of a page.
type Block harness.CodeBlock

// Blocks returns a page's shell blocks in order. Any fenced block but YAML counts as shell,
// so that another spelling of the language hides no commands from the tests.
func Blocks(markdown string) []Block {
	var blocks []Block
	for _, block := range harness.CodeBlocks(markdown) {
		if block.Language != "yaml" {
			blocks = append(blocks, Block(block))
		}
	}
	return blocks
}

var readersVariable = regexp.MustCompile(`\$\{?([A-Z][A-Z_]*)`)

// Variables returns the variables that the reader must set, which are those in upper case.
func (b Block) Variables() []string {
	var names []string
	for _, match := range readersVariable.FindAllStringSubmatch(b.Text, -1) {
		// NF belongs to awk.
		if name := match[1]; name != "NF" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
