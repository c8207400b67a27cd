# What scripts are drawn from. Keys that begin with a slash are JSON pointers, in which "-" appends. A value that
# is listed twice is drawn twice as often, and null removes a field.
#
#   $ID           the play's namespace, which also begins the names of its cluster-scoped objects
#   $NAME         the object's own name
#   $APP          the name of one of the script's workloads
#   $OWNER        an owner reference to one of its objects, now and then spelt oddly
#   $TARGET       the same for an autoscaler
#
# Timers are either short enough for timers.rs to wait for, or too long to fire.

pod:
  metadata: {labels: {app: $NAME}}
  spec:
    automountServiceAccountToken: false
    nodeSelector: {pool: common}
    containers: [{name: main, image: "app:v1", ports: [{name: http, containerPort: 8080}]}]

podFields:
  /spec/containers/0/image: ["app:v1", "app:v2", "app:v2", "app:v3", "app:never-ready", "app:pending"]
  /spec/containers/0/resources/requests/cpu: ["100m", "0.1", "1e-1", "+1", "0", "1n", ".5", "1e4294967296"]
  /spec/terminationGracePeriodSeconds: [0, 1, 2147483648]
  /metadata/annotations/sim.bulkhead.internal~1hold-termination: ["true", "true", null]

objectFields:
  /metadata/finalizers/-: [example.com/hold, example.com/hold, example.com/hold, orphan, foregroundDeletion]

kinds:
  namespaces: {apiVersion: v1, kind: Namespace, clusterScoped: true}
  controllerrevisions: {apiVersion: apps/v1, kind: ControllerRevision}
  volumeattachments: {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, clusterScoped: true}
  endpointslices: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice}

  nodes:
    apiVersion: v1
    kind: Node
    clusterScoped: true
    fields:
      /spec/taints/-:
        - {key: example.com/drain, effect: NoExecute}
        - {key: example.com/drain, value: now, effect: NoExecute}
        - {key: example.com/drain, effect: NoExecute, timeAdded: "2001-01-01T00:00:00Z"}
        - {key: example.com/other, effect: NoExecute}
        - {key: example.com/drain, effect: NoSchedule}
        - {key: node.kubernetes.io/out-of-service, value: nodeshutdown, effect: NoExecute}
      /spec/taints: [null]
      /spec/unschedulable: [true, false]
      /metadata/labels/pool: [$ID, $ID, elsewhere]

  pods:
    apiVersion: v1
    kind: Pod
    names: [solo, solo, plain, web]
    template: ""
    templateIsFixed: true
    retried: true
    fields:
      /metadata/labels/app: [$APP, $APP, stray]
      /metadata/annotations/controller.kubernetes.io~1pod-deletion-cost: ["-2147483648", "2147483647"]
      /spec/tolerations/-:
        - {key: example.com/drain, operator: Exists, effect: NoExecute, tolerationSeconds: 6}
        - {key: example.com/drain, operator: Exists}
    fixed:
      /spec/restartPolicy: [Never]
      /spec/hostname: [host]
      /spec/subdomain: [$APP]

  replicasets:
    apiVersion: apps/v1
    kind: ReplicaSet
    names: [plain, plain, web]
    template: /spec/template
    makes: [pods]
    retried: true
    base: {/spec/selector/matchLabels/app: $NAME}
    fields:
      /spec/replicas: [0, 1, 2, 3]
      /spec/minReadySeconds: [0, 2147483647]
    fixed:
      /spec/selector:
        - {matchExpressions: [{key: app, operator: In, values: [$NAME, $NAME, stray]}]}
        - {matchLabels: {app: $NAME}, matchExpressions: [{key: absent, operator: NotIn, values: [""]}]}

  replicationcontrollers:
    apiVersion: v1
    kind: ReplicationController
    names: [legacy]
    template: /spec/template
    makes: [pods]
    retried: true
    fields:
      /spec/replicas: [0, 1, 2, 3]
      /spec/minReadySeconds: [0, 2147483647]

  deployments:
    apiVersion: apps/v1
    kind: Deployment
    names: [web]
    template: /spec/template
    makes: [pods, replicasets]
    retried: true
    base: {/spec/selector/matchLabels/app: $NAME, /spec/replicas: 2}
    fields:
      /spec/replicas: [0, 1, 2, 3]
      /spec/paused: [true, false, false]
      /spec/revisionHistoryLimit: [0, 1, 2147483647]
      /spec/progressDeadlineSeconds: [2147483647, 2147483646]
      /spec/strategy:
        - {type: Recreate}
        - {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
        - {rollingUpdate: {maxSurge: "0%", maxUnavailable: "1%"}}
        - {rollingUpdate: {maxSurge: "0100%", maxUnavailable: 0}}
        - {rollingUpdate: {maxSurge: 1, maxUnavailable: 2147483647}}
        - {rollingUpdate: {maxSurge: 1000000, maxUnavailable: "100%"}}

  statefulsets:
    apiVersion: apps/v1
    kind: StatefulSet
    names: [db]
    template: /spec/template
    makes: [pods, persistentvolumeclaims, controllerrevisions]
    retried: true
    base:
      /spec/selector/matchLabels/app: $NAME
      /spec/serviceName: $NAME
      /spec/replicas: 2
      /spec/volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], storageClassName: common, resources: {requests: {storage: 1Gi}}}
    fields:
      /spec/replicas: [0, 1, 1, 2, 3]
      /spec/revisionHistoryLimit: [0, 1, 2147483647]
      /spec/ordinals/start: [0, 1, 9]
      /spec/persistentVolumeClaimRetentionPolicy/whenDeleted: [Delete, Delete, Retain]
      /spec/persistentVolumeClaimRetentionPolicy/whenScaled: [Delete, Delete, Retain]
      /spec/updateStrategy:
        - {type: OnDelete}
        - {type: RollingUpdate}
        - {type: RollingUpdate, rollingUpdate: {partition: 1}}
        - {type: RollingUpdate, rollingUpdate: {partition: 2147483647}}
    fixed:
      /spec/podManagementPolicy: [Parallel]
      /spec/volumeClaimTemplates/0/metadata:
        - {name: data, labels: {app: other, tier: gold}, annotations: {note: kept}}
        - {name: data, finalizers: [example.com/hold]}
        - {name: data, ownerReferences: [$OWNER]}
        - name: data
          ownerReferences: [{apiVersion: example.org/v1, kind: Operator, name: db, uid: operator, controller: true}]

  daemonsets:
    apiVersion: apps/v1
    kind: DaemonSet
    names: [agent]
    template: /spec/template
    makes: [pods, controllerrevisions]
    retried: true
    base: {/spec/selector/matchLabels/app: $NAME}
    fields:
      /spec/revisionHistoryLimit: [0, 1, 2147483647]
      /spec/minReadySeconds: [0, 0, 2147483647]
      /spec/template/spec/nodeSelector: [{pool: $ID}, {pool: common}]
      /spec/updateStrategy:
        - {type: OnDelete}
        - {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
        - {rollingUpdate: {maxSurge: "1%", maxUnavailable: "0%"}}
        # Stock allocates this many entries, and dies of the largest value.
        - {rollingUpdate: {maxUnavailable: 1000}}

  jobs:
    apiVersion: batch/v1
    kind: Job
    names: [batch]
    template: /spec/template
    templateIsFixed: true
    makes: [pods]
    retried: true
    base: {/spec/template/spec/restartPolicy: Never, /spec/backoffLimit: 1, /spec/completions: 2}
    fields:
      /spec/parallelism: [0, 1, 2, 2, 100000]
      /spec/suspend: [true, false, false]
      /spec/ttlSecondsAfterFinished: [0, 0, 2147483647]
      /spec/activeDeadlineSeconds: [2147483648]
      /spec/backoffLimit: [0, 1]
    fixed:
      /spec/completions: [0, 1, 1, 3]
      /spec/completionMode: [Indexed]
      /spec/podReplacementPolicy: [Failed]
      /spec/podFailurePolicy/rules:
        - [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]
        - [{action: Ignore, onExitCodes: {operator: NotIn, values: [1]}}]
        - [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]

  cronjobs:
    apiVersion: batch/v1
    kind: CronJob
    names: [yearly]
    template: /spec/jobTemplate/spec/template
    makes: [pods, jobs]
    retried: true
    base:
      /spec/schedule: "0 0 1 3 *"
      /spec/jobTemplate/metadata/labels/app: $NAME
      /spec/jobTemplate/spec/backoffLimit: 0
      /spec/jobTemplate/spec/template/spec/restartPolicy: Never
    fields:
      /spec/schedule: ["@yearly", "@annually", "0 0 1 jun ?", "00 0 1-1/5 APR *", "0 0 31 2 *"]
      /spec/timeZone: [Etc/UTC, Pacific/Kiritimati, null]
      /spec/concurrencyPolicy: [Forbid, Replace, Allow]
      /spec/suspend: [true, false, false]
      /spec/startingDeadlineSeconds: [0, 2147483648, null]
      /spec/successfulJobsHistoryLimit: [0, 1]
      /spec/failedJobsHistoryLimit: [0, 1]
    subresources:
      status: {/status/lastScheduleTime: ["2020-01-01T00:00:00Z", "2020-01-01T09:00:00+09:00"]}

  horizontalpodautoscalers:
    apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    names: [scaler]
    base: {/spec/maxReplicas: 3}
    always: {/spec/scaleTargetRef: [$TARGET], /spec/minReplicas: [1, 3, 3]}
    fields:
      /spec/minReplicas: [1, 2, 3]
      /spec/maxReplicas: [1, 3, 2147483647]

  poddisruptionbudgets:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    names: [$APP]
    base: {/spec/maxUnavailable: 1, /spec/selector/matchLabels/app: $NAME}
    fields:
      /spec/unhealthyPodEvictionPolicy: [AlwaysAllow]
      /spec:
        - {minAvailable: 1, selector: {matchLabels: {app: $NAME}}}
        - {minAvailable: "51%", selector: {matchLabels: {app: $NAME}}}
        - {maxUnavailable: "01%", selector: {matchLabels: {app: $NAME}}}
        - {maxUnavailable: 0, selector: {matchLabels: {app: $NAME}}}
        - {maxUnavailable: 2147483647, selector: {}}
        - {minAvailable: "100%", selector: {}}
        - {minAvailable: 0}
        - {selector: {}}

  services:
    apiVersion: v1
    kind: Service
    names: [$APP]
    makes: [endpoints, endpointslices]
    retried: true
    base: {/spec/selector/app: $NAME, /spec/ports: [{name: http, port: 80, targetPort: 8080}]}
    fields:
      /spec/selector: [null, {app: $APP}, {app: stray}]
      /spec/ports/0/targetPort: [http, absent, 65535]
      /spec/ports/0/appProtocol: [kubernetes.io/h2c]
      /spec/publishNotReadyAddresses: [true, false]
      /spec/trafficDistribution: [PreferClose, null]
      /metadata/labels/tier: [gold, ""]
    fixed:
      /spec/clusterIP: [None]
      /spec/ipFamilyPolicy: [RequireDualStack]

  endpoints:
    apiVersion: v1
    kind: Endpoints
    names: [$APP]
    makes: [endpointslices]
    retried: true
    fields:
      /metadata/labels/endpointslice.kubernetes.io~1skip-mirror: ["true", "True", null]
      /subsets:
        - [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]
        - [{addresses: [{ip: 192.0.2.1}, {ip: "2001:DB8::1"}], notReadyAddresses: [{ip: 192.0.2.2}]}]
        - null

  resourcequotas:
    apiVersion: v1
    kind: ResourceQuota
    names: [limits]
    always:
      /spec/hard: &limits
        - {pods: "0"}
        - {pods: "1"}
        - {pods: "2000m", count/pods: "1e1"}
        - {pods: "1e30", requests.storage: "1Ei", services: "1"}
        - {persistentvolumeclaims: "1", requests.storage: "1.5Gi"}
        - {count/replicasets.apps: "1", count/jobs.batch: "1", count/controllerrevisions.apps: "1"}
        - {configmaps: "9", secrets: "9", count/endpoints: "9", replicationcontrollers: "9"}
    fields: {/spec/hard: *limits}

  configmaps: {apiVersion: v1, kind: ConfigMap, names: [one, two, three]}
  widgets: {apiVersion: example.com/v1, kind: Widget, names: [left, right]}

  serviceaccounts:
    apiVersion: v1
    kind: ServiceAccount
    names: [robot]
    fields: {/secrets: [[{name: token}], null]}

  secrets:
    apiVersion: v1
    kind: Secret
    names: [token]
    base: {/type: kubernetes.io/service-account-token}
    always: {/metadata/annotations/kubernetes.io~1service-account.name: [default, default, robot]}
    fields:
      /metadata/annotations/kubernetes.io~1service-account.name: [default, robot, Default]
      /metadata/annotations/kubernetes.io~1service-account.uid: ["", other, null]
      /data: [null]

  clusterroles:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    clusterScoped: true
    names: [$ID-one, $ID-two, $ID-three]
    base: {/rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [$NAME]}]}
    fields:
      /metadata/labels/part-of: [$ID, $ID, null]
      /aggregationRule: [{clusterRoleSelectors: [{matchLabels: {part-of: $ID}}]}]
      /rules: [null, [{nonResourceURLs: [/healthz], verbs: [get, get]}]]

  certificatesigningrequests:
    apiVersion: certificates.k8s.io/v1
    kind: CertificateSigningRequest
    clusterScoped: true
    names: [$ID-request]
    base:
      /spec/signerName: kubernetes.io/kube-apiserver-client
      /spec/usages: [digital signature, client auth]
      # O=system:nodes, CN=system:node:a
      /spec/request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIcE1JR1JBZ0VBTUM4eEZUQVRCZ05WQkFvTURITjVjM1JsYlRwdWIyUmxjekVXTUJRR0ExVUVBd3dOYzNsegpkR1Z0T201dlpHVTZZVEJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCSkthaU1mK0YxWlhtc2ZFClR5aWYzU0lyWkNFeFltODRQbzRRdTdTOVV1dm91bkh5S1A0c2dBRTltV1IvN2NyN3pVb1l4R0srSlRPNzdHem4KQW5NVnpIV2dBREFLQmdncWhrak9QUVFEQWdOSEFEQkVBaUFabHRyRTJheDZ1UnYvUlhyQm9JZnRNVzBGYThUOApqTnFyWkNWaTVNSVl1UUlnTWg5Q0I2elUzQXFUU3JJNE5WTytjMlJrL21CN211SHpwTkV5VDEweHgvdz0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
    fixed:
      /spec/signerName: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving, example.com/own]
      /spec/usages/-: [key encipherment, server auth, cert sign]
      /spec/expirationSeconds: [600, 2147483647]
    subresources:
      approval:
        /status/conditions/-:
          - {type: Approved, status: "True"}
          - {type: Approved, status: "True"}
          - {type: Denied, status: "True"}

  storageclasses:
    apiVersion: storage.k8s.io/v1
    kind: StorageClass
    clusterScoped: true
    names: [$ID]
    base: {/provisioner: csi.example.com, /allowVolumeExpansion: true}
    fixed:
      /provisioner: [kubernetes.io/no-provisioner]
      /volumeBindingMode: [WaitForFirstConsumer]

  volumeattributesclasses:
    apiVersion: storage.k8s.io/v1
    kind: VolumeAttributesClass
    clusterScoped: true
    names: [$ID]
    base: {/driverName: csi.example.com, /parameters/speed: fast}

  persistentvolumes:
    apiVersion: v1
    kind: PersistentVolume
    clusterScoped: true
    names: [$ID-one, $ID-one, $ID-two]
    base:
      /spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: $ID}
      /spec/csi: {driver: csi.example.com, volumeHandle: $NAME}
    fields:
      /spec/capacity/storage: [2Gi, "1073741824", "1e30", 1G]
      /spec/accessModes: [[ReadWriteOnce, ReadWriteMany], [ReadWriteOnce, ReadWriteOnce]]
      /spec/persistentVolumeReclaimPolicy: [Delete, Retain]
      /spec/claimRef:
        - null
        - {namespace: $ID, name: data}
        - {namespace: $ID, name: data, uid: other}
        - {namespace: $ID-other, name: data}
    fixed:
      /metadata/annotations/pv.kubernetes.io~1provisioned-by: [csi.example.com]

  persistentvolumeclaims:
    apiVersion: v1
    kind: PersistentVolumeClaim
    names: [data, data, data, spare, data-db-0]
    retried: true
    base: {/spec: {accessModes: [ReadWriteOnce], storageClassName: $ID, resources: {requests: {storage: 1Gi}}}}
    always: {/spec/storageClassName: [$ID, common]}
    fields:
      /spec/resources/requests/storage: [1024Mi, "1e9", 2Gi, "0.5"]
    fixed:
      /spec/volumeName: [$ID-one]
      /spec/accessModes: [[ReadWriteMany], [ReadWriteOncePod]]
      /spec/volumeAttributesClassName: [$ID]

  resourceclaims: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim}
  resourceclaimtemplates:
    apiVersion: resource.k8s.io/v1
    kind: ResourceClaimTemplate
    names: [device]
    makes: [resourceclaims]
    base: {/spec: {metadata: {labels: {app: $NAME}}, spec: {}}}

# A script has one or two themes. It makes one of each list in `begins`, and more objects from `kinds`.
themes:
  rollouts:
    begins: [[deployments, deployments, statefulsets, daemonsets]]
    kinds: [deployments, replicasets, replicationcontrollers, pods, horizontalpodautoscalers]
    moves: {setTemplate: 8, pod: 2}
  members:
    begins: [[statefulsets]]
    kinds: [persistentvolumeclaims, configmaps]
    moves: {set: 6, setTemplate: 2, delete: 2}
  batch:
    begins: [[jobs, jobs, cronjobs]]
    kinds: [jobs, cronjobs]
    moves: {pod: 8}
  serving:
    begins: [[deployments, replicasets, replicationcontrollers, pods], [services, poddisruptionbudgets, horizontalpodautoscalers]]
    kinds: [services, endpoints, poddisruptionbudgets, horizontalpodautoscalers, pods]
    moves: {pod: 5, setTemplate: 1}
  ownership:
    begins: [[configmaps, deployments, replicasets, jobs, clusterroles], [configmaps, widgets]]
    kinds: [configmaps, configmaps, widgets, pods, clusterroles, services]
    moves: {own: 10, delete: 8, hold: 2}
  access:
    begins: [[clusterroles, serviceaccounts, certificatesigningrequests], [clusterroles, secrets]]
    kinds: [clusterroles, serviceaccounts, secrets, certificatesigningrequests]
    moves: {create: 2, set: 3}
  storage:
    nodes: 2
    begins: [[persistentvolumes, storageclasses], [persistentvolumeclaims], [pods, pods, replicasets]]
    kinds: [persistentvolumes, persistentvolumeclaims, storageclasses, volumeattributesclasses, pods]
    moves: {delete: 5, pod: 2, node: 1}
    podFields:
      /spec/volumes:
        - [{name: data, persistentVolumeClaim: {claimName: data}}]
        - [{name: data, persistentVolumeClaim: {claimName: data}}]
        - [{name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}]
        - [{name: data, persistentVolumeClaim: {claimName: spare}}, {name: odd, persistentVolumeClaim: {claimName: a/b}}]
        - - name: scratch
            ephemeral:
              volumeClaimTemplate:
                spec: {accessModes: [ReadWriteOnce], storageClassName: common, resources: {requests: {storage: 1Gi}}}
  devices:
    begins: [[resourceclaimtemplates], [pods, jobs]]
    kinds: [pods, resourceclaimtemplates]
    moves: {pod: 3}
    podFields: {/spec/resourceClaims: [[{name: device, resourceClaimTemplateName: device}]]}
  nodes:
    nodes: 2
    begins: [[pods, pods, replicasets, daemonsets, statefulsets]]
    kinds: [pods, pods, daemonsets, services]
    moves: {node: 12}
    podFields:
      /spec/tolerations:
        - [{operator: Exists}]
        - [{key: example.com/drain, operator: Exists, effect: NoExecute, tolerationSeconds: 6}]
        - [{key: example.com/drain, value: now}]
        - [{operator: Exists, effect: NoExecute, tolerationSeconds: 2147483648}]
        - [{key: example.com/drain, operator: Exists, effect: NoExecute, tolerationSeconds: -1}]
        - [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]
        - - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
          - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 6}
  obstacles:
    begins: [[deployments, statefulsets, statefulsets, jobs, daemonsets, replicasets]]
    kinds: [resourcequotas]
    moves: {create: 3, webhook: 4, setTemplate: 2, delete: 1}
  outage:
    begins: [[configmaps, deployments, widgets], [widgets]]
    kinds: [widgets, configmaps]
    moves: {own: 12, delete: 2, outage: 4}

# What any script may do, besides the moves of its themes.
moves: {create: 2, set: 5, delete: 3, own: 1, hold: 1, shard: 1}
