package harness

import (
	"os"
	"slices"
	"strings"
)

// ReadFile returns a file of the repository.
func (w *World) ReadFile(name string) string {
	w.Helper()
	text, err := os.ReadFile(Path(name))
	w.Must(err)
	return string(text)
}

// A CodeBlock is one fenced block of a page of the manual.
type CodeBlock struct {
	// Heading is the last heading above the block.
	Heading string
	// Prose is all of the page above the block, without code blocks.
	Prose    string
	Language string
	Text     string
}

// CodeBlocks returns the blocks of some Markdown, in order.
func CodeBlocks(markdown string) []CodeBlock {
	var blocks []CodeBlock
	var next CodeBlock
	var isOpen bool
	for line := range strings.Lines(markdown) {
		language, isFence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case isFence && !isOpen:
			isOpen, next.Language, next.Text = true, language, ""
		case isFence:
			isOpen, blocks = false, append(blocks, next)
		case isOpen:
			next.Text += line
		default:
			next.Prose += line
			if strings.HasPrefix(line, "#") {
				next.Heading = strings.TrimSpace(strings.TrimLeft(line, "#"))
			}
		}
	}
	return blocks
}

// CodeBlock returns the first block in a language that follows some prose in a page of the manual.
func (w *World) CodeBlock(page, after, language string) string {
	w.Helper()
	blocks := CodeBlocks(w.ReadFile(page))
	i := slices.IndexFunc(blocks, func(b CodeBlock) bool { return b.Language == language && strings.Contains(b.Prose, after) })
	w.Must(Expect(i >= 0, "%s has no %s after %q", page, language, after))
	return blocks[i].Text
}
