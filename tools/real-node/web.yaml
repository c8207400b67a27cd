apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: web
          image: localhost/busybox:1
          command: [busybox, sh, -c, "echo $VERSION >/www/index.html && exec busybox httpd -f -p 8080 -h /www"]
          env: [{name: VERSION, value: one}]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: www, mountPath: /www}]
      volumes: [{name: www, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
