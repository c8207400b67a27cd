apiVersion: v2
name: bulkhead
description: A sharded replacement for kube-controller-manager
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.32.0-0"
keywords: [kube-controller-manager, controllers, sharding]
