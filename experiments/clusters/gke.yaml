# A run on a v5e-16 in GKE. It has not been tried. Build IMAGE from this checkout with: pip install '.[tpu]'
apiVersion: v1
kind: Service
metadata: {name: r1}
spec: {clusterIP: None, selector: {job-name: r1}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: r1}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 12  # counts pods, so about three restarts of all four
  template:
    spec:
      subdomain: r1
      restartPolicy: Never
      terminationGracePeriodSeconds: 300
      nodeSelector:
        cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
        cloud.google.com/gke-tpu-topology: 4x4
      containers:
        - name: socialjax
          image: IMAGE
          command: [socialjax, train, "--config=social_r1:qwen3-4b", "--workdir=gs://BUCKET/r1", --distributed]
          envFrom: [{secretRef: {name: keys, optional: true}}]
          resources: {limits: {google.com/tpu: 4}}
