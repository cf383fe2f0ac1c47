package child

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object. Windows ends its processes when the gateway's handle
// closes, however the gateway exits.
type group struct{ job windows.Handle }

func startGroup(cmd *exec.Cmd) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create job object: %w", err)
	}
	g := &group{job}
	if err := g.start(cmd); err != nil {
		g.release()
		return nil, err
	}
	return g, nil
}

func (g *group) start(cmd *exec.Cmd) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if err := setJobLimits(g.job, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return fmt.Errorf("configure job object: %w", err)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	// Suspended, it cannot start a process of its own before it is in the job.
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW
	if err := cmd.Start(); err != nil {
		return err
	}
	var err error
	handleErr := cmd.Process.WithHandle(func(process uintptr) {
		err = windows.AssignProcessToJobObject(g.job, windows.Handle(process))
	})
	if err = errors.Join(handleErr, err); err == nil {
		err = resume(uint32(cmd.Process.Pid))
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("join job object: %w", err)
	}
	return nil
}

// setJobLimits keeps limits off the stack, which may move under a uintptr.
//
//go:uintptrescapes
func setJobLimits(job windows.Handle, limits uintptr, size uint32) error {
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, limits, size)
	return err
}

// resume finds the suspended thread again, because os/exec closes its handle.
func resume(pid uint32) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer windows.Close(snapshot)
	var entry windows.ThreadEntry32
	entry.Size = uint32(unsafe.Sizeof(entry))
	err = windows.Thread32First(snapshot, &entry)
	for err == nil && entry.OwnerProcessID != pid {
		err = windows.Thread32Next(snapshot, &entry)
	}
	if err != nil {
		return err
	}
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
	if err != nil {
		return err
	}
	defer windows.Close(thread)
	_, err = windows.ResumeThread(thread)
	return err
}

// terminate reports that a process without a shared console cannot be asked to end.
func (g *group) terminate() bool { return false }

func (g *group) kill() { _ = windows.TerminateJobObject(g.job, 1) }

// empty is asked only after kill, which spares no member.
func (g *group) empty() bool { return true }

func (g *group) release() { windows.Close(g.job) }

func executable(string) bool { return true }

// wrapBatchFile makes cmd run through cmd.exe if it is a batch file, as npx is.
func wrapBatchFile(cmd *exec.Cmd) error {
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".bat" && ext != ".cmd" {
		return nil
	}
	line, err := batchCommandLine(cmd.Args)
	if err != nil {
		return err
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return fmt.Errorf("cannot find cmd.exe: %w", err)
	}
	cmd.Path = filepath.Join(system, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: line}
	return nil
}
