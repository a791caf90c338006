package runbook

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A Reader follows one page. Its methods fail the test.
type Reader struct {
	// Dir is the terminal's working directory. It starts as an empty folder, so that a
	// block cannot rely on a checkout or a build.
	Dir string

	w      *harness.World
	page   string
	blocks []Block
	// typed has the lines with which the reader has set variables.
	typed []string
	// answer is the standard input of a block that asks.
	answer string
	// succeeded says for each block whether it has run to its end.
	succeeded []bool
	// lastLogged keeps a block that is pasted again and again from filling the log.
	lastLogged string
}

// Open returns a reader of a page, such as "alerts.md".
func Open(w *harness.World, page string) *Reader {
	w.Helper()
	blocks := Blocks(w.ReadFile(Folder + page))
	return &Reader{Dir: w.TempDir(), w: w, page: page, blocks: blocks, succeeded: make([]bool, len(blocks))}
}

// Type enters a line that sets variables. They last for all later blocks.
func (r *Reader) Type(line string) { r.typed = append(r.typed, line) }

// Set sets a variable, without exporting it.
func (r *Reader) Set(name, value string) {
	r.Type(name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'")
}

// Paste pastes the blocks under a heading, and returns what they print. It must contain each of want.
func (r *Reader) Paste(heading string, want ...string) string {
	r.w.Helper()
	output, ok := r.pasteSection(heading)
	r.w.Must(harness.Expect(ok, "%s: %q failed:\n%s", r.page, heading, output))
	for _, text := range want {
		r.w.Must(harness.Expect(strings.Contains(output, text), "%s: %q does not print %q:\n%s", r.page, heading, text, output))
	}
	return output
}

// PasteUntil repeats that until the blocks succeed and print each of want, as the page tells its reader to.
func (r *Reader) PasteUntil(heading string, want ...string) (output string) {
	r.w.Helper()
	r.w.Eventually(fmt.Sprintf("%s: %q succeeds", r.page, heading), func() error {
		var ok bool
		output, ok = r.pasteSection(heading)
		isMissing := func(text string) bool { return !strings.Contains(output, text) }
		return harness.Expect(ok && !slices.ContainsFunc(want, isMissing), "want %q in:\n%s", want, output)
	})
	return output
}

// PasteAndAgree is Paste for a block that asks before it acts.
func (r *Reader) PasteAndAgree(heading string, want ...string) string {
	r.w.Helper()
	r.answer = "y"
	defer func() { r.answer = "" }()
	return r.Paste(heading, want...)
}

// PasteAndFail pastes the blocks under a heading. One of them must fail with a message.
func (r *Reader) PasteAndFail(heading, message string) {
	r.w.Helper()
	output, ok := r.pasteSection(heading)
	r.w.Must(harness.Expect(!ok && strings.Contains(output, message), "%s: %q does not fail with %q:\n%s", r.page, heading, message, output))
}

// Finish fails the test if the page has a block that has never run to its end.
func (r *Reader) Finish() {
	r.w.Helper()
	for i, block := range r.blocks {
		if !r.succeeded[i] {
			r.w.Errorf("%s: no test runs the block under %q", r.page, block.Heading)
		}
	}
}

func (r *Reader) pasteSection(heading string) (output string, ok bool) {
	r.w.Helper()
	exists := slices.ContainsFunc(r.blocks, func(b Block) bool { return b.Heading == heading })
	r.w.Must(harness.Expect(exists, "%s has no block under %q", r.page, heading))
	for i, block := range r.blocks {
		if block.Heading != heading {
			continue
		}
		printed, succeeded := r.PasteBlock(block)
		output += printed
		if !succeeded {
			return output, false
		}
		r.succeeded[i] = true
	}
	return output, true
}

// PasteBlock gives a block to an interactive bash, and says whether the block succeeded.
// The test fails if the block ends that shell.
func (r *Reader) PasteBlock(block Block) (output string, ok bool) {
	r.w.Helper()
	const before, after = "[pasting]\n", "[the terminal is open] "
	var input strings.Builder
	fmt.Fprintln(&input, "unset HISTFILE", strings.Join(block.Variables(), " "))
	fmt.Fprintln(&input, strings.Join(r.typed, "\n"))
	text := block.Text
	if r.answer != "" {
		// Without a terminal, bash itself would read the answer together with the block.
		text = fmt.Sprintf("{\n%s} <<<%s\n", text, r.answer)
	}
	fmt.Fprintf(&input, "echo -n '%s'\n%s\necho \"%s$?\"\n", before, text, after)

	bash := exec.CommandContext(r.w.Context(), "bash", "--norc", "--noediting", "-i")
	bash.Dir, bash.Stdin = r.Dir, strings.NewReader(input.String())
	bash.Env = append(os.Environ(), "PS1=", "PS2=")
	// In the same session, an interactive shell would take over the terminal of whoever runs the tests.
	bash.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	printed, err := bash.CombinedOutput()

	_, output, _ = strings.Cut(string(printed), before)
	output, status, isOpen := strings.Cut(output, after)
	r.w.Must(harness.Expect(isOpen && err == nil, "%s: %q closed the terminal (%v):\n%s", r.page, block.Heading, err, printed))
	if entry := fmt.Sprintf("%s: %s\n%s", r.page, block.Heading, output); entry != r.lastLogged {
		r.w.Log(entry)
		r.lastLogged = entry
	}
	return output, strings.HasPrefix(status, "0\n")
}
