apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  webhook: { enabled: false }
  x509: { clientCAFile: /etc/kubernetes/cluster.pem }
authorization: { mode: AlwaysAllow }
clusterDNS: [10.96.0.10]
clusterDomain: cluster.test
makeIPTablesUtilChains: false
podPidsLimit: 4096
runtimeRequestTimeout: 10m
