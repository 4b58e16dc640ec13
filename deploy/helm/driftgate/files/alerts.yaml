groups:
  - name: driftgate
    rules:
      - alert: DriftgateDown
        expr: absent(driftgate_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No driftgate replica leads, or none can be scraped.
          description: Deploys may be blocked, and nothing is watched. Run `driftgate doctor`.
      - alert: DriftgateNotEnforcing
        expr: max by (stack) (driftgate_stack_condition{condition="Ready"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server is not enforcing stack {{ $labels.stack }}.
          description: Run `driftgate doctor`.
      - alert: DriftgateRecordIncomplete
        expr: max by (stack, condition) (driftgate_stack_condition{condition=~"Watching|LedgerIntact"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.condition }} is false for stack {{ $labels.stack }}."
          description: Run `driftgate doctor`.
      - alert: DriftgateStateLagging
        expr: >-
          max by (stack) (driftgate_stack_condition{condition="StateCurrent"}) == 0
          unless max by (stack) (driftgate_stack_running) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The state of stack {{ $labels.stack }} may have missed changes.
          description: Run `driftgate status --stack {{ $labels.stack }}`.
      - alert: DriftgateBreakGlassOpen
        expr: max by (stack) (driftgate_stack_grants) > 0
        labels: {severity: warning}
        annotations:
          summary: Stack {{ $labels.stack }} is unlocked for hand edits.
          description: Run `kubectl get breakglasses --all-namespaces` to see for whom, and why.
      - alert: DriftgateLedgerNearBudget
        expr: max(driftgate_ledger_recent_write_bytes / driftgate_ledger_write_budget_bytes) > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The ledgers have nearly spent their budget of bytes written to etcd.
          description: Past it, writes are slowed and then refused. Find the writer with `driftgate log --stack NAME --since 10m`.
      - alert: DriftgateCertificateNearEnd
        expr: min(driftgate_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhooks' certificate ends within 14 days.
          description: Once it has, guarded writes fail. Run `driftgate doctor`.
