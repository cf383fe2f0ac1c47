package main

import (
	"io"
	"net"
	"os"
	"os/exec"
)

// pump copies through this process's memory, as any gateway must. Left to itself, io.Copy would splice in the kernel.
func pump(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	// An error ends the stream, which the driver notices.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 64<<10))
}

// relayStdio is the floor for a stdio gateway: one more process, which parses nothing.
func relayStdio(argv []string) error {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	stdin, stdout, err := startPiped(cmd)
	if err != nil {
		return err
	}
	go pump(stdin, os.Stdin)
	pump(os.Stdout, stdout)
	return cmd.Wait()
}

// relayTCP is the same before an HTTP server. It runs until it is killed.
func relayTCP(address, server string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	for {
		front, err := listener.Accept()
		if err != nil {
			return err
		}
		back, err := net.Dial("tcp", server)
		if err != nil {
			return err
		}
		go pump(back, front)
		go pump(front, back)
	}
}

func startPiped(cmd *exec.Cmd) (stdin io.WriteCloser, stdout io.Reader, err error) {
	if stdin, err = cmd.StdinPipe(); err != nil {
		return nil, nil, err
	}
	if stdout, err = cmd.StdoutPipe(); err != nil {
		return nil, nil, err
	}
	return stdin, stdout, cmd.Start()
}
