package audit

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"vanzik.dev/mcp-gateway/schema"
)

const (
	// pathCheckEvery spaces out the costlier check that the open file still has its name.
	pathCheckEvery = 50 * time.Millisecond
	// maxFileAge closes a quiet gateway's file, so that retention reaches it.
	maxFileAge = 24 * time.Hour
	// maxRotated bounds the files that wait, open, to be synced.
	maxRotated = 16
)

// writer owns a chain and its open file. [Log.writeMu] guards it.
type writer struct {
	stateDir string
	logger   *slog.Logger

	sealer  sealer
	keyFile string // the setting that the key was read under
	head    position
	out     []byte
	closed  bool

	file    *os.File
	name    string
	info    fs.FileInfo
	size    int64
	opened  int64 // Unix microseconds
	latest  int64
	checked time.Time

	// What the keeper has yet to take over.
	rotated  []*os.File
	finished []signedHead
	newFile  bool
	written  int64
}

// write chains and writes a batch, and returns how many of its entries are in the file.
func (w *writer) write(batch queue, config *schema.Audit) (int, error) {
	if err := w.ready(batch.micros[0], config); err != nil {
		return 0, err
	}
	head, out, bodies := w.head, w.out[:0], batch.bodies
	head.file = w.name
	for _, micros := range batch.micros {
		end := bytes.IndexByte(bodies, '\n')
		out, bodies = w.sealer.seal(out, &head, micros, bodies[:end]), bodies[end+1:]
	}
	if cap(out) <= maxSpare {
		w.out = out
	}
	n, err := w.file.Write(out)
	if err != nil {
		return w.keepWholeLines(out[:n]), err
	}
	w.latest = batch.micros[len(batch.micros)-1]
	w.head, w.size, w.written = head, w.size+int64(n), w.written+int64(n)
	return len(batch.micros), nil
}

// keepWholeLines accounts for a write that stopped short, as on a full disk.
func (w *writer) keepWholeLines(written []byte) int {
	whole := written[:bytes.LastIndexByte(written, '\n')+1]
	if len(whole) > 0 {
		last := whole[bytes.LastIndexByte(whole[:len(whole)-1], '\n')+1 : len(whole)-1]
		l, _ := linkOf(last)
		w.head, w.size = positionOf(last, l, w.file.Name()), w.size+int64(len(whole))
	}
	if len(whole) < len(written) {
		_, err := w.file.Seek(w.size, io.SeekStart)
		if errors.Join(err, w.file.Truncate(w.size)) != nil {
			w.rotate() // which leaves a torn last line, as a crash may
		}
	}
	return bytes.Count(whole, []byte("\n"))
}

// ready leaves w with an open file that is in the directory and has room.
func (w *writer) ready(micros int64, config *schema.Audit) error {
	switch {
	case w.file == nil:
	case !w.intact():
		w.logger.Warn("the audit file was removed or changed while in use; going on in a new one", "file", w.file.Name())
		w.rotate()
	case config.KeyFile != w.keyFile,
		micros < w.latest, // the clock was set back, and readers rely on each file being in time order
		w.size > 0 && (w.size >= int64(config.RotateBytes) || micros-w.opened > min(maxFileAge, config.Retention).Microseconds()):
		w.rotate()
	default:
		return nil
	}
	err := w.open(micros, config)
	if err != nil && w.sealer.key != nil {
		// Retention forgets a chain that has no file in use, so this one cannot go on later.
		w.beginChain(w.sealer.key)
	}
	return err
}

// intact sees deletion, replacement and truncation at once, and a rename within pathCheckEvery.
func (w *writer) intact() bool {
	if !linkedWithSize(w.file, w.size) {
		return false
	}
	if time.Since(w.checked) < pathCheckEvery {
		return true
	}
	w.checked = time.Now()
	info, err := os.Stat(w.file.Name())
	return err == nil && os.SameFile(info, w.info)
}

func (w *writer) rotate() {
	if len(w.rotated) < maxRotated {
		w.rotated = append(w.rotated, w.file)
	} else if err := errors.Join(w.file.Sync(), w.file.Close()); err != nil {
		w.logger.Error("syncing the audit log", "error", err)
	}
	w.file = nil
}

func (w *writer) open(micros int64, config *schema.Audit) error {
	dir := Dir(w.stateDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Read each time: the key may have gone with the directory, and a file must match the key on disk.
	k, err := readOrCreateKey(keyPath(w.stateDir, config))
	if err != nil {
		return err
	}
	if w.keyFile = config.KeyFile; w.sealer.key == nil || !bytes.Equal(k.secret, w.sealer.key.secret) {
		w.beginChain(k)
	}
	name := segmentName(time.UnixMicro(micros), w.head.chain, w.head.seq+1)
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if w.info, err = file.Stat(); err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	markInUse(file)
	w.latest = micros
	w.file, w.name, w.size, w.opened, w.checked, w.newFile = file, name, 0, micros, time.Now(), true
	return nil
}

func (w *writer) beginChain(k *key) {
	w.endChain()
	w.sealer.key = k
	w.head = chainStart(k.id + randomHex((chainIDLen-keyIDLen)/2))
}

func (w *writer) endChain() {
	if w.head.seq > 0 {
		w.finished = append(w.finished, w.sealer.key.signHead(w.head, true))
	}
}

func (w *writer) finish() {
	if w.file != nil {
		w.rotate()
	}
	w.endChain()
	w.closed = true
}
