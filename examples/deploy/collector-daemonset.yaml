# A collector on each node. It probes the node's sandboxes, takes their windows at /run/sandprof/ingest.sock, and writes to ClickHouse.
# README.md has the steps, and the reason for each privilege.
apiVersion: v1
kind: Namespace
metadata:
  name: sandprof
  labels:
    pod-security.kubernetes.io/enforce: privileged # no other level allows hostPID or hostPath
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: collector
  namespace: sandprof
spec:
  selector:
    matchLabels: { app: sandprof-collector }
  updateStrategy:
    rollingUpdate: { maxSurge: 0, maxUnavailable: 10% } # one collector at a time may use a node's --data
  template:
    metadata:
      labels: { app: sandprof-collector }
    spec:
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: collector
          image: sandprof-collector:dev # built from collector.Dockerfile
          # From a cgroup namespace of its own it could not find other containers' cgroups.
          # So it enters the node's, and then gives up the two capabilities that this takes.
          command: [nsenter, --target=1, --cgroup, setpriv, "--bounding-set=-sys_admin,-setpcap", --no-new-privs, sandprof, collect]
          args:
            - --data=/var/lib/sandprof
            - --max-data=10GiB
            - --listen=:4318
            - --ingest=unix:///run/sandprof/ingest.sock
            # Once for each shard.
            - --clickhouse=http://sandprof@clickhouse-0.example:8123
            - --clickhouse=http://sandprof@clickhouse-1.example:8123
          env:
            - name: SANDPROF_CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: { name: collector, key: clickhouse-password }
            - name: SANDPROF_READ_TOKEN
              valueFrom:
                secretKeyRef: { name: collector, key: read-token }
            - name: SANDPROF_WRITE_TOKEN
              valueFrom:
                secretKeyRef: { name: collector, key: write-token }
          ports:
            - { name: http, containerPort: 4318 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 0 # Kubernetes gives capabilities to no other user
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_PTRACE, DAC_READ_SEARCH, SYS_ADMIN, SETPCAP]
            seccompProfile: { type: RuntimeDefault }
            appArmorProfile: { type: Unconfined } # a runtime's default profile hides the node's own processes
          volumeMounts:
            - { name: buffer, mountPath: /var/lib/sandprof }
            - { name: socket, mountPath: /run/sandprof }
            - { name: cgroups, mountPath: /host/cgroup, readOnly: true }
            - { name: bundles, mountPath: /run/containerd, readOnly: true, mountPropagation: HostToContainer }
      volumes:
        # It holds windows that were acknowledged and are not yet in ClickHouse, so it must outlive the pod.
        - name: buffer
          hostPath: { path: /var/lib/sandprof, type: DirectoryOrCreate }
        - name: socket
          hostPath: { path: /run/sandprof, type: DirectoryOrCreate }
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        # Each container's host name, by which an agent's default id is matched to it. Leave it out with another runtime than containerd.
        - name: bundles
          hostPath: { path: /run/containerd, type: Directory }
---
# Any collector answers for the whole fleet.
apiVersion: v1
kind: Service
metadata:
  name: collector
  namespace: sandprof
spec:
  selector: { app: sandprof-collector }
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 4318, targetPort: http }
