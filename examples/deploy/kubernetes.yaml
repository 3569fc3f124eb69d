# A sidecar profiles every process of the Pod and sends the profile by OTLP.
#   kubectl create secret generic sandprof --from-literal=header="Authorization=Bearer $TOKEN"
#   kubectl apply -f kubernetes.yaml
# While the Pod runs, a copy can also be taken from its volume:
#   kubectl exec profiled -c sandprof -- sandprof-agent archive --out /profile > profile.tar
apiVersion: v1
kind: Pod
metadata:
  name: profiled
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  initContainers:
    - name: sandprof
      image: sandprof-python:dev # built from the Dockerfile beside this file
      restartPolicy: Always # makes it a sidecar: started before the workload, stopped after it
      command: [sandprof-agent, watch, --out, /profile]
      env:
        - name: SANDPROF_ENDPOINT
          value: https://collector.example:4318
        - name: SANDPROF_HEADER
          valueFrom:
            secretKeyRef: { name: sandprof, key: header }
        - name: SANDPROF_ID
          valueFrom:
            fieldRef: { fieldPath: metadata.name }
      securityContext:
        capabilities:
          add: [SYS_PTRACE] # for Python stacks
      volumeMounts:
        - { name: profile, mountPath: /profile }
  containers:
    - name: workload
      image: python:3.13-slim
      command: [python3, -c, "sum(range(10**10))"]
      securityContext:
        runAsUser: 1000 # not the sidecar's user, so it cannot signal the agent or read the header
  volumes:
    - name: profile
      emptyDir: {}
