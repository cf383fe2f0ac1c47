package schema

import "time"

// Defaults returns an empty config with every default but the state directory, which depends on a path.
func Defaults() *Config {
	return &Config{
		Gateway: Gateway{
			Separator:       "__",
			PolicyMode:      PolicyStrict,
			LogLevel:        "info",
			LogFormat:       "text",
			ReconnectCap:    time.Minute,
			MaxRequestBytes: 4 << 20,
			MaxResultBytes:  64 << 20,
			MaxProcesses:    256,
		},
		Upstreams:  map[string]*Upstream{},
		Principals: map[string]*Principal{},
		Approvals:  Approvals{TTL: time.Hour, MaxPending: 100, Elicit: true},
		Scan:       Scan{Definitions: ScanQuarantine, Results: ScanWithhold},
		Pins:       Pins{Mode: PinsEnforce},
		Search:     Search{MaxToolsExposed: 100, WorkingSet: 20},
		Audit: Audit{
			Enabled:     true,
			RotateBytes: 64 << 20,
			MaxBytes:    1 << 30,
			Retention:   90 * day,
			MaxArgBytes: 2 << 10,
		},
		HTTP:      HTTP{Listen: "127.0.0.1:8080", MaxSessions: 10000, SessionIdle: time.Hour, DrainTimeout: 30 * time.Second},
		Guard:     Guard{Tenant: "local", FailMode: FailDeny, Timeout: 5 * time.Second},
		Store:     Store{Prefix: programName},
		Telemetry: Telemetry{ServiceName: programName},
	}
}

// defaulter is a part of the config that exists only where a file mentions it.
// Its defaults are set first, and what the files say goes on top.
type defaulter interface{ setDefaults() }

func (u *Upstream) setDefaults() {
	u.Enabled, u.Prefix = true, true
	u.Timeout, u.StartTimeout, u.IdleTimeout = 5*time.Minute, 2*time.Minute, 15*time.Minute
	u.ClientFeatures = []ClientFeature{FeatureElicitation}
	u.Isolation = IsolationPrincipal
}

func (o *OAuthClient) setDefaults()    { o.Grant = "authorization_code" }
func (s *Sandbox) setDefaults()        { s.Egress.Mode = EgressNone }
func (e *Endpoint) setDefaults()       { e.Timeout = 5 * time.Second }
func (r *ResourceServer) setDefaults() { r.SubjectClaim = "sub" }
func (m *Mapping) setDefaults()        { m.Kind = "tool" }
func (n *Notification) setDefaults()   { n.Events = []string{"approval", "denial", "quarantine"} }

func (t *Test) setDefaults() {
	t.Args = []byte("{}")
	t.Principal = Text{LocalPrincipal, t.Pos}
}
