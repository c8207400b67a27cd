//! A real etcd and kube-apiserver with simulated kubelets, and either engine.
