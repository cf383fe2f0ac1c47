package admin

import (
	"cmp"
	"embed"
	"net/http"
	"path"
)

//go:embed page
var page embed.FS

// contentPolicy lets the page load its own files and call its own API. Trusted Types makes the
// browser refuse any attempt to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func protect(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cache-Control", "no-store")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
}

func servePage(w http.ResponseWriter, r *http.Request) {
	protect(w.Header())
	name := r.PathValue("file")
	if r.URL.Path == "/dashboard/" || name == "index.html" {
		// The page's links are relative, so that a proxy may serve it under a prefix. So is this.
		w.Header().Set("Location", "../dashboard")
		w.WriteHeader(http.StatusFound)
		return
	}
	name = cmp.Or(name, "index.html")
	content, err := page.ReadFile("page/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Package mime would ask the system, and some Windows registries call scripts plain text.
	mediaTypes := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
	_, _ = w.Write(content)
}
