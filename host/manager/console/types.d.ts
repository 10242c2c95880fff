// The API's replies, as far as the console reads them.

type Child = Node | string | number | false | null | undefined | Child[];

interface Page {
  root: HTMLElement;
  /** Aborted when the user leaves the page. */
  signal: AbortSignal;
  /** What follows the page's own name in the address. */
  path: string[];
  isAdmin: boolean;
}

interface Session { name: string; access: string; node: string; version: string; standalone: boolean; ready: boolean }
interface Problem { message: string; help?: string | null; line?: number | null; column?: number | null }
interface Rates { rows_per_second: number | null; bytes_per_second: number | null }
interface Flow { total: number; per_second: number }
interface Sample { time: number; rows: number; bytes: number; lag_seconds: number }
interface Statistics { from: number; to: number; step: number; samples: Sample[] }
interface Outline { type: string; address: string }

interface TableReport {
  loader?: string; source: string; target: string; stale: boolean; rows_per_second: number;
  copied: number; inserted: number; updated: number; deleted: number; filtered: number; rejected: number;
}
interface PluginReport { name: string; role: string; version: string; rows: Flow; crashes: number; seconds: number }
interface RunReport {
  node: string; state: string; position: string | null; bytes: Flow; tables: TableReport[]; plugins: PluginReport[];
  snapshot: { rows: number; estimated_rows: number; tables_left: number } | null;
}

interface Pipeline {
  name: string; state: string; paused: boolean; revision: number; replicas: number; nodes: string[];
  origin: { type: string; file?: string }; source: Outline; loaders: Outline[]; limits: Rates;
  node_labels: Record<string, string>; conditions: Record<string, string>; error: Problem | null;
  lag_seconds: number | null; rows: number; rows_per_second: number; bytes_per_second: number; recent: Sample[];
}
interface PipelineDetail extends Pipeline { manifest: string; reports: RunReport[] }

interface PluginVersion { hash: string; bytes: number; uploaded_at: string; uploaded_by: string }
interface StoredPlugin { name: string; role: string; current: string; versions: PluginVersion[]; pipelines: string[] }
interface Connection { name: string; type: string; text: string; pipelines: string[] }
interface Member {
  name: string; state: string; drained: boolean; url: string | null; version: string | null; started_at: string | null;
  labels: Record<string, string>; max_pipelines: number | null; limits: Rates; pipelines: string[];
}
interface Letter { loader?: string; id: string; source: string; target: string; key: string; rejected_at: string; cause: string; row: unknown; message: unknown }
interface Comparison { target: string; compared: boolean; equal: number; different: number; rejected: number; examples: { key: string; difference: string }[] }
interface LogLine { time: string; level: string; node: string; pipeline?: string; message: string }
interface Alert { time: string; pipeline: string | null; node: string; kind: string; severity: string; message: string }
interface Change { time: string; node: string; by: string; method: string; path: string; detail: string | null; status: number }
interface SyncCluster { clusterId: string; clusterName: string; clusterType: string; connectKeyList: string; namespace: string | null }
interface SyncTask { taskId: string; sourceClusterId: string; destClusterId: string; serviceName: string; groupName: string | null; taskStatus: string }
