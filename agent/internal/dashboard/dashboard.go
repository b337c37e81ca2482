// Package dashboard holds the files of the web page, which are the same for
// everybody and hold no data. The page asks for that under /page/, with its link's token.
package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

//go:embed static
var files embed.FS

// policy keeps the page to its own files, and has the browser refuse any attempt to turn text into markup.
const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; object-src 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// types are not taken from the host's mime.types, since a browser refuses a module of the wrong one.
var types = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Protect adds the headers that every answer to a browser must have.
func Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Frame-Options", "DENY")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// ServeFile answers with the script, style sheet or image that the path names.
func ServeFile(w http.ResponseWriter, r *http.Request) {
	data, err := files.ReadFile(r.URL.Path[1:])
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// The browser asks each time, so that an upgrade never mixes the modules of two releases.
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	w.Header().Set("Content-Type", types[path.Ext(r.URL.Path)])
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// ServePage answers with the page itself.
func ServePage(w http.ResponseWriter) { serveHTML(w, http.StatusOK, "index.html") }

// Refuse answers a link that is wrong or has expired.
func Refuse(w http.ResponseWriter) { serveHTML(w, http.StatusForbidden, "refused.html") }

func serveHTML(w http.ResponseWriter, status int, name string) {
	data, _ := files.ReadFile("static/" + name) // it is in the binary
	w.Header().Set("Content-Type", types[".html"])
	w.WriteHeader(status)
	_, _ = w.Write(data) // a browser that has left needs no answer
}
