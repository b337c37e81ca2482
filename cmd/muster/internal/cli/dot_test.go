package cli

import "testing"

func TestDotTextStaysText(t *testing.T) {
	if got, want := dotText(`a"]; \N &lt;`, "b\nc\\"), `"a\"]; \\N &amp;lt;\nb\\nc\\"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
