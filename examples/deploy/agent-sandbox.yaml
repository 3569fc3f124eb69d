# A Sandbox of kubernetes-sigs/agent-sandbox. The profile leaves through the sidecar's log, because
# the default network policy of a SandboxTemplate blocks private addresses, a collector's included.
#   kubectl apply -f agent-sandbox.yaml
#   kubectl logs profiled-sandbox -c sandprof | sandprof report -
# Expiry and suspension delete the Pod and its log, so collect the log or follow it with -f.
apiVersion: agents.x-k8s.io/v1beta1
kind: Sandbox
metadata:
  name: profiled-sandbox
spec:
  podTemplate:
    spec:
      restartPolicy: Never
      shareProcessNamespace: true
      initContainers:
        - name: sandprof
          image: sandprof-python:dev # built from the Dockerfile beside this file
          restartPolicy: Always # makes it a sidecar: started before the workload, stopped after it
          command: [sandprof-agent, watch, --provider, agent-sandbox, --export, stdout]
          env:
            - name: SANDPROF_ID
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          securityContext:
            capabilities:
              add: [SYS_PTRACE] # for Python stacks
      containers:
        - name: workload
          image: python:3.13-slim
          command: [python3, -c, "sum(range(10**10))"]
          securityContext:
            runAsUser: 1000 # not the sidecar's user, so it cannot signal the agent
