package weir

// A Loader writes changes at least once: after a crash, whatever followed the last Flush comes again.
type Loader interface {
	// Prepare encodes changes for Load. Calls run in parallel, on any instance, and must write nothing.
	Prepare(batch *Batch) ([]byte, error)
	// Load sends what Prepare made. A table's calls come in source order.
	Load(table *Schema, prepared []byte) error
	// Flush returns once all that was loaded is durable.
	Flush() error
}

// A Batch holds changes from one source table to one target table, in source order.
type Batch struct {
	// Source is "database.table". Positions count within it.
	Source string
	Table  *Schema
	// Scope has the values that mark the source's rows in a merged table. A truncate removes only those.
	Scope   map[string]string
	Changes []Change
}

// A Change is of no use after Prepare.
type Change struct {
	Operation Operation
	// Before may have only the key. Either is nil where the operation has no such image.
	Before, After *Record
	// Position is nil for a snapshot's rows and for replayed dead letters.
	Position *Position
}

// An Operation is what a change does.
type Operation string

// Snapshot is a row read by a snapshot. Truncate has no row.
const (
	Insert   Operation = "insert"
	Update   Operation = "update"
	Delete   Operation = "delete"
	Snapshot Operation = "snapshot"
	Truncate Operation = "truncate"
)

// A Position names a change the same way each time that it comes.
type Position struct {
	// Partition is a server, a topic's partition or a file.
	Partition   string `json:"partition"`
	Transaction uint64 `json:"transaction"`
	// Row counts the source table's changes within the transaction.
	Row uint64 `json:"row"`
	// Output counts the changes that filters made of that one.
	Output uint32 `json:"output"`
}
