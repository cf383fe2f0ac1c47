//go:build !unix

package schema

import "io/fs"

// othersAccess finds nothing on Windows, where access lists and not modes protect a user's files.
func othersAccess(fs.FileInfo) fs.FileMode { return 0 }

// ownedByUser holds on Windows, where each user has a temporary directory of their own.
func ownedByUser(fs.FileInfo) bool { return true }
