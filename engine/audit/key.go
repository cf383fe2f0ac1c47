package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	minKeyBytes = 32
	keyIDLen    = 8
)

// digest is the first 128 bits of an HMAC-SHA256, in hex.
type digest [32]byte

// key signs entries, heads and the record of retention. It is not safe for concurrent use.
type key struct {
	secret []byte
	id     string
	hmac   hash.Hash
	sum    [sha256.Size]byte
}

func newKey(secret []byte) *key {
	k := &key{secret: secret, hmac: hmac.New(sha256.New, secret)}
	id := k.sign([]byte("key id"))
	k.id = string(id[:keyIDLen])
	return k
}

func (k *key) sign(message []byte) (d digest) {
	k.hmac.Reset()
	k.hmac.Write(message)
	hex.Encode(d[:], k.hmac.Sum(k.sum[:0])[:len(d)/2])
	return d
}

func (k *key) signed(message, mac []byte) bool {
	want := k.sign(message)
	return hmac.Equal(want[:], mac)
}

// readKey takes the file's text as the key, so that any secret manager can supply one.
func readKey(path string) (*key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the audit key: %w", err)
	}
	if text = bytes.TrimSpace(text); len(text) < minKeyBytes {
		return nil, fmt.Errorf("the audit key %s has %d bytes; give it at least %d, or remove it to have one made", path, len(text), minKeyBytes)
	}
	return newKey(text), nil
}

func readOrCreateKey(path string) (*key, error) {
	if err := createOnce(path, "mcp-gateway-audit-key-v1:"+randomHex(minKeyBytes)+"\n"); err != nil {
		return nil, fmt.Errorf("creating the audit key: %w", err)
	}
	return readKey(path)
}

// createOnce makes a file appear whole. Of processes that race, one wins.
func createOnce(path, content string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return publish(path, []byte(content), func(temp, path string) error {
		if err := os.Link(temp, path); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
}

// publish writes content durably to a private temporary file, which place then puts at path.
func publish(path string, content []byte, place func(temp, path string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := place(temp.Name(), path); err != nil {
		return err
	}
	syncPath(dir)
	return nil
}

// syncPath makes a file or a directory's names durable, where the system can.
func syncPath(path string) {
	if f, err := os.Open(path); err == nil {
		_ = f.Sync() // refused on Windows and by some network file systems
		f.Close()
	}
}
