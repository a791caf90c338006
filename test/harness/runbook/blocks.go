// Package runbook follows the pages in docs/runbooks as a reader does, by pasting their
// shell blocks into a terminal.
package runbook

import (
	"regexp"
	"slices"
	"strings"
)

// Folder has the runbooks.
const Folder = "docs/runbooks/"

// A Block is one shell block of a page.
type Block struct {
	// Heading is the last heading above the block.
	Heading string
	// Prose is all of the page above the block, without code blocks.
	Prose string
	Text  string
}

// Blocks returns a page's shell blocks in order. Any fenced block but YAML counts as shell,
// so that another spelling of the language hides no commands from the tests.
func Blocks(markdown string) []Block {
	var blocks []Block
	var next Block
	var openingFence string
	for line := range strings.Lines(markdown) {
		trimmed := strings.TrimSpace(line)
		isFence := strings.HasPrefix(trimmed, "```")
		switch {
		case isFence && openingFence == "":
			openingFence, next.Text = trimmed, ""
		case isFence:
			if openingFence != "```yaml" {
				blocks = append(blocks, next)
			}
			openingFence = ""
		case openingFence != "":
			next.Text += line
		default:
			next.Prose += line
			if strings.HasPrefix(line, "#") {
				next.Heading = strings.TrimLeft(trimmed, "# ")
			}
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
